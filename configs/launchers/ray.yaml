# A Ray cluster: the one at launcher.address or RAY_ADDRESS, or one started on this computer. Needs the ray extra.
name: ray
