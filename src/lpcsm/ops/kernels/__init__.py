"""Triton kernels. Each public function has the name, arguments and results of its plain twin in
the module of the same name in `ops/`, and gets contiguous tensors."""
