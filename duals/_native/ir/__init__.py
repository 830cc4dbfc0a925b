"""What the stages hand on: a graph of array operations, and scalar expressions over affine indices."""
