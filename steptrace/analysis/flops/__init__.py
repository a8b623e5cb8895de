"""How many floating-point operations did an op do?"""
