"""The passes that only the GPU needs, or needs in another form.

`stacks`, `columns`, `scans`, `fusion` and `memory` make loop IR that is as parallel as possible, with atomic updates
where iterations collide. `outlining` then cuts that into kernels, and leaves a host function around them.
"""

from wengert.passes.gpu.fusion import fuse_for_gpu
from wengert.passes.gpu.memory import bufferize_for_gpu
from wengert.passes.gpu.outlining import outline_kernels
from wengert.passes.gpu.stacks import stack_spectra

__all__ = ["bufferize_for_gpu", "fuse_for_gpu", "outline_kernels", "stack_spectra"]
