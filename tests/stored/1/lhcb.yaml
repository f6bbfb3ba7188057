# A selection for a rare B decay, with several candidates in an event.
tree: B2KMuMu/DecayTree
cut: B_PT > 1500

samples:
  data: {files: demo_files/data.root}
  simulation:
    files: demo_files/simulation.root
    friends: demo_files/sweights.root:sweights
    weight: sw_signal
  sideband:
    from_data: data
    cut: B_M > 5450
    weight: 0.38 # from the sideband to the signal window, 5220 to 5340 MeV

classify:
  signal: simulation
  backgrounds: [sideband]
  classifier:
    method: bdt
    features: [B_PT, log(B_IPCHI2), log(B_FDCHI2), B_VTXCHI2, "min(K_PT, mu_PT)", nTracks]
  figure: punzi
  sigma: 5
  mass: B_M
