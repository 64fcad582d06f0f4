- id: nccl-forensics-check
  name: nccl-forensics check
  description: Finds collectives that only some ranks would reach.
  entry: nccl-forensics check
  language: python
  types_or: [python, jupyter]
  # One process must see all the files, to follow calls from one to another.
  require_serial: true
