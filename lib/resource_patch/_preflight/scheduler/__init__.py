"""Would the scheduler find a node for every new pod?"""
