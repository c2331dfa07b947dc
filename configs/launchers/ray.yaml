# A Ray cluster: one started on this computer, or the one at launcher.address. Needs the ray extra.
name: ray
