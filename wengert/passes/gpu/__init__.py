"""The passes that only the GPU needs, or needs in another form.

`scans`, `fusion` and `memory` make loop IR in which as much as possible is parallel, with atomic updates where trips
collide. `outlining` then cuts that into kernels, and leaves a function for the host around them.
"""

from wengert.passes.gpu.fusion import fuse_for_gpu
from wengert.passes.gpu.memory import bufferize_for_gpu
from wengert.passes.gpu.outlining import outline_kernels

__all__ = ["bufferize_for_gpu", "fuse_for_gpu", "outline_kernels"]
