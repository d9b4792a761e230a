"""All that touches the compiler: kernels, their cache, and users' compiled classes."""
