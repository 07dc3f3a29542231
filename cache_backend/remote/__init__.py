"""A tier that workers share: an S3 bucket or a folder. It is loaded only if `remote` is set."""
