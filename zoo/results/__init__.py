"""From a run to its result, and from a result to reports and exports. No torch."""
