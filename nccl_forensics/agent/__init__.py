"""`nccl-forensics mcp`: the way in for a coding agent.

server     declares the tools, and alone imports the SDK
tools      answers them
folders    keeps all reading under the folders given at start
excerpts   reads a few lines of a log again
speakers   finds one rank's last lines
replies    masks a reply, bounds its size, and marks it as data
"""
