# NVIDIA GPUs, handed over through NVIDIA's container runtime. See docs/gpus.md.
# `gpus: {}` alone offers each GPU whole, as nvidia.com/gpu.
gpus:
  mig: mixed             # a GPU in MIG mode gives nvidia.com/mig-1g.5gb and the like
  sharesOf:
    nvidia.com/gpu: 4    # four containers may time-share each of the others
  oneShareEach: true     # two shares are no more of a GPU than one
