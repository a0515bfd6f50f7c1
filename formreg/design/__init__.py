"""From a formula to a learned design, and from that to blocks of rows."""
