# Corrects simulated jets to the data in four observables at once.
# Edit this file, then: sideband run job.yaml
cut: trigger && Jet_pt > 200
samples:
  simulation: {files: demo_files/simulation.root, weight: genWeight}
  data: {files: demo_files/nature.root}

reweight:
  source: simulation
  target: data
  reweighter:
    method: classifier
    classifier: {method: bdt, features: [Jet_pt, Jet_mass, Jet_width, nPFCand]}
  observables: [max(PFCand_pt) / Jet_pt] # not a feature, so it shows what follows by itself
