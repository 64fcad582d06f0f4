"""What is known of other people's code, as data.

collectives   the calls that communicate, and when
objects       the calls that make objects, and the hooks that frameworks call
variation     the calls whose results differ between ranks
names         the usual spellings, for values of which nothing else is known
"""
