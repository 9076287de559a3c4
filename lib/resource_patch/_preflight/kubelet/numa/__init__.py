"""Would the kubelet's topology manager find NUMA zones for the pod?"""
