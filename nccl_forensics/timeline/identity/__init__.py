"""From identities as printed to global ranks.

A local, task or communicator rank counts only where some line ties it to a global one.
"""

from .loose_ranks import forget_implausible_ranks
from .names import expand_tasks, short_host
from .resolving import Identities
from .world import Layout

__all__ = ["Identities", "Layout", "expand_tasks", "forget_implausible_ranks", "short_host"]
