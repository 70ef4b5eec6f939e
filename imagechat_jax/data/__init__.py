"""Reading, checking and fetching data sets."""
