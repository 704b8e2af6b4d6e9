"""Files to tables, numbers and arrays, for every source."""
