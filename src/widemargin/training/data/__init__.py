"""The rows of a kernel fit behind one handle, whether they are in this process or on a cluster."""
