# The files of the first fit. Every retrain reads them again, at the same path.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: reelrank-data
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 10Gi}
