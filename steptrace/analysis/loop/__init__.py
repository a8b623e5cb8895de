"""Where does each step of the whole loop go, as the user's own clock sees it?"""
