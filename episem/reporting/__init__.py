"""Results for people to read: the viewer, tables, charts and wording that every study shares."""
