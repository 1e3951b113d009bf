"""The division of a measurement into parts that fit in memory."""
