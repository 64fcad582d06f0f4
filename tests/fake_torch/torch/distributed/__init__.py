from .distributed_c10d import all_reduce, barrier, get_rank, init_process_group, synchronize  # noqa: F401
