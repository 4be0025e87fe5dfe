"""What measured outcomes mean. Nothing below here knows of classes."""
