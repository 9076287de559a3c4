"""The DynamicResources plugin: device claims (resource.k8s.io/v1)."""
