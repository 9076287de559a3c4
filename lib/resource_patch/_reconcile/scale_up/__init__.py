"""On an autoscaled cluster, get the node first and restart afterwards."""
