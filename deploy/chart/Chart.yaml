apiVersion: v2
name: driftwhy
description: Watches an image classifier for drift and names the cause
version: 0.1.0
appVersion: 0.1.0
