# A bump hunt in the dijet mass. The data hold 100 events of heavy_jets, too few to show in their spectrum.
# Edit this file, then: sideband run job.yaml
samples:
  data: demo_files/dijets.root
  heavy_jets: {files: demo_files/heavy_jets.root, weight: 0.02} # 100 events at strength 1
  light_jets: {files: demo_files/light_jets.root, weight: 0.02}

anomalies:
  data: data
  signal: [heavy_jets, light_jets] # only for injections and limits; the hunt itself needs none
  detector:
    method: cwola-hunt
    mass: mjj
    range: [2000, 4200]
    features: [j1_mass, j2_mass, j1_tau21, j2_tau21]
    injections: [0.15, 0.25, 0.4, 0.6, 1.2]
    repeats: 1 # few, to be quick
