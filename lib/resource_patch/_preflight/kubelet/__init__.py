"""Would the node's kubelet start the pod?"""
