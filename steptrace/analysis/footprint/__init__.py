"""What fills memory, and which batch fits?"""
