"""Which stage of the input keeps the step waiting?"""
