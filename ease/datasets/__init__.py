"""Raw downloads and users' own scans, turned into prepared scenes."""
