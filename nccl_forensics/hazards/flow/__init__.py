"""Follows a program as all ranks would run it, knowing of each value only whether it differs between them.

values, ranks        what is known of a value, and what it comes to on each rank
state                the variables, the collectives so far, and a journal to take changes back
expressions, places  reading and writing
calls, arguments     calls, and following those into the user's code
libraries, origins, models, sequences   calls into other code
branches, loops, handlers, statements   control flow, where `findings` is asked for hazards
entries              where to begin
"""

from .entries import Results, follow

__all__ = ["Results", "follow"]
