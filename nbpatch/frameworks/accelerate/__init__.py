"""accelerate, whose loops are hand-written ones with an `Accelerator` in them."""
