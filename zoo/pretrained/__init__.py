"""Model folders, the Hub, the published families and the bundled models."""
