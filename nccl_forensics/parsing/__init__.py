"""Turns blocks and dumps into one digest of events per file. It knows nothing of how ranks relate."""

from .digest import Digest, digest_input, stream_events

__all__ = ["Digest", "digest_input", "stream_events"]
