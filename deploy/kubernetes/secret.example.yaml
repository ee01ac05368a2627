# Copy this to a place outside the repository, fill it in, and apply it before the manifests.
apiVersion: v1
kind: Secret
metadata:
  name: reelrank
stringData:
  REELRANK_REDIS_URL: rediss://:PASSWORD@redis.example.com:6379
  REELRANK_MODELS: s3://BUCKET/reelrank
  # Leave these two out to fit the demo data.
  REELRANK_DATA: s3://BUCKET/events/
  REELRANK_ITEMS: s3://BUCKET/items.csv
  # Leave these out if the pods get a role from their service account.
  AWS_ACCESS_KEY_ID: ""
  AWS_SECRET_ACCESS_KEY: ""
---
# Apart, so that the training pods do not see it. The API refuses to start without any key.
apiVersion: v1
kind: Secret
metadata:
  name: reelrank-api-keys
stringData:
  REELRANK_READ_KEYS: ""
  REELRANK_WRITE_KEYS: ""
  # For calls from a browser.
  REELRANK_EVENT_KEYS: ""
  REELRANK_TOKEN_SECRET: ""
