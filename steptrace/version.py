"""The release number, in one place for setup.py and manifests."""

__version__ = "0.3.0"
