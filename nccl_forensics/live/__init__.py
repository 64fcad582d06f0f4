"""`nccl-forensics run`: watching a job from its start. docs/live.md gives the design and the files.

wrapper      runs the launch command, and decides when to report or to stop
recording    the folder that the wrappers and ranks of one job share
output, tee  pass the job's output through, and copy it
hook/        is put on the job's PYTHONPATH, and starts the recorder in each rank
"""
