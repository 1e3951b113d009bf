"""The kernel compiler: it traces a Python function to LLVM IR, and runs that on a CPU or a GPU. It has no physics."""
