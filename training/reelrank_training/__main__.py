"""For `torchrun -m reelrank_training fit ...`."""

from reelrank_training.launcher import main

main()
