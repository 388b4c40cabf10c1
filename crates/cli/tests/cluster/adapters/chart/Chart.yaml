apiVersion: v2
name: widgets
version: 1.0.0
