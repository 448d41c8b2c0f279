"""Readers and writers of MXNet's file formats."""
