"""The cluster in memory behind `resource_patch.testing`."""
