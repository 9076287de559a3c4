"""Would the API server create the pod?"""
