"""The samplers' thresholds. Work is in the compiler's units, of about 10 ns on one core."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Settings:
    """Every threshold on which a sampler bases a decision, with the reason for its value."""

    # --- The run

    # Nominally ten minutes. Work is counted and not timed, so that a seed gives the same result on any machine.
    work_budget: float = 6e10
    # A slow model still gets the evaluations that an easy posterior needs.
    min_evaluation_budget: float = 3e6
    # Temporary states hold at most about this many values, which bounds memory whatever the dimension.
    max_state_size: int = 2**21
    # Resampling to equal weights adds a few percent to each variance, so weighted draws exceed `ess` by this factor.
    ess_margin: float = 1.1

    # Extra draws that add this fraction to the work so far are made anyway, up to this multiple of `ess`. The work so
    # far includes a nominal amount for compiling, and a block of draws costs this much besides its evaluation.
    extra_work_fraction: float = 0.5
    max_extra_factor: float = 4.0
    setup_work: float = 2e5
    draw_cost: float = 700.0

    # --- Prior draws

    # Work that is negligible beside compiling the model. It buys a larger first sample of the prior.
    screening_work: float = 1e4
    # With this fraction of effective prior draws, more of them cost less than fitting a proposal.
    prior_efficiency: float = 0.2
    # With this fraction the data determine no latent value, so coordinates are best left as the model has them, and
    # tempering, which then takes two stages, fits a proposal sooner than the modes or Hamiltonian Monte Carlo do.
    weak_data_efficiency: float = 0.05
    # A mode whose likelihood is this many times the evidence may hold mass that prior draws have not reached.
    max_prior_weight: float = 100.0
    # Work on plain draws to satisfy the constraints: before tempering on their violation, and after that has failed.
    first_rejection_work: float = 1e7
    last_rejection_work: float = 2e8
    # Constraints with a smaller log prior probability are reported as unsatisfiable.
    min_log_feasible_fraction: float = -100.0

    # Steps down the constraints' violation, in a dimension too high for tempering.
    max_feasibility_steps: int = 500

    # --- Mode search

    # If all of these starts agree, a mode that attracts 15% of starts is missed with probability 0.6%.
    first_start_count: int = 32
    # Rounds double up to this size; clustering their optima takes quadratic time.
    max_round_start_count: int = 1024
    # A second optimum shows that there may be more, so the search goes on to this many starts, or this much work.
    multimodal_start_count: int = 512
    multimodal_work: float = 1e6
    # A mode with h hits had probability exp(-h) of being missed, which gives an estimate of the mass in unseen modes.
    # The search goes on until that is below the first fraction, which takes 8 hits for each heavy mode. If it ends
    # above the second fraction, it is incomplete.
    target_unseen_mass: float = 5e-4
    max_unseen_mass: float = 0.02
    # The fraction of starts that reach a new optimum estimates the unexplored basins (Good 1953). The search goes on
    # while it exceeds this, up to `rugged_start_count` starts.
    max_new_optimum_fraction: float = 0.01
    rugged_start_count: int = 4096
    # About two seconds.
    search_work: float = 2e8
    max_start_count: int = 32768
    # In later rounds each screened start is the best of this many prior draws, which cost less than its optimisation.
    screening_ratio: int = 32
    # Up to this dimension, distances between the likeliest draws show which lie on separate peaks. This many are
    # compared in one dimension, and half as many in more, since the time is quadratic.
    max_isolated_dimension: int = 6
    isolated_candidate_count: int = 1024
    # The prior's weight in the first phase of a quarter of the starts, which reaches modes far outside the prior.
    flattened_prior_weight: float = 1e-6
    # Discrete unknowns with at most this many joint values are enumerated, with this many starts for each.
    # With weak data, prior draws reach every value that matters, so a long enumeration is not worth its work.
    max_configuration_count: int = 1024
    weak_data_configuration_count: int = 64
    configuration_start_count: int = 8
    # Evaluations for one start, and the same above `max_laplace_dimension`, where Markov chains finish the ascent.
    max_iterations: int = 300
    max_large_iterations: int = 100
    # The gain in log density at which a start stops. At 1e-3, starts stop all along a curved ridge, and each then
    # counts as a mode.
    optimizer_tolerance: float = 1e-6
    # Optima are one mode unless the density between them falls this far below the line that joins them.
    valley_depth: float = 0.05
    # An optimum is rounding noise if a relative change of 1e-14 in its coordinates changes it by this much.
    max_rounding_noise: float = 0.01
    # A mode is relevant within this log mass of the best. Estimates from conditional deviations are that rough.
    relevant_log_mass: float = 12.0

    # --- Laplace approximation

    # Differences span this many standard deviations, so that kinks and rounding do not dominate them.
    laplace_step: float = 0.25
    # Each iteration corrects a scale by a factor of up to 1,000, so a regular mode needs few.
    max_laplace_iterations: int = 6
    # The whitened curvatures of the last iteration are within this factor of 1, so its steps were suitable.
    max_curvature_ratio: float = 50.0
    # A mode with a smaller fraction of the mass gets no component in the proposal.
    min_mode_mass: float = 1e-5
    # The cost of a draw grows with the number of components. The search keeps twice as many optima.
    max_mode_count: int = 1024

    # --- Importance sampling

    # Above this dimension the Laplace approximation costs more than Hamiltonian Monte Carlo, and rarely fits.
    max_laplace_dimension: int = 64
    # A proposal from the modes is abandoned below these efficiencies: at once, and after its refits.
    min_initial_efficiency: float = 0.02
    min_mode_efficiency: float = 0.2
    max_mode_attempts: int = 4
    # A proposal from tempering is the last before SMC, which costs about 100 evaluations for each effective draw.
    min_tempered_efficiency: float = 0.01
    max_tempered_attempts: int = 8
    # A mixture with this many components beyond one for each mode traces a curved ridge, and has gaps if it is below
    # this efficiency. Up to this dimension, at most this many components are added along the ridge's ends.
    ridge_component_count: int = 6
    min_ridge_efficiency: float = 0.05
    max_ridge_dimension: int = 10
    max_window_count: int = 240
    min_window_mass: float = 2e-5
    # As the scale of a hierarchy grows, all that depends on it spreads out at once, which no single axis shows. So the
    # tails of this many scales are followed like a ridge's ends, unless one component reaches this efficiency.
    max_followed_scale_count: int = 4
    hierarchy_efficiency: float = 0.65
    # Above this efficiency, refitting would save fewer draws than it costs.
    sufficient_efficiency: float = 0.5
    # The work of extending a mixture, for each component. Fewer draws than that are not worth saving.
    refit_work: float = 2e5
    # The Pareto k above which standard errors are unreliable (Vehtari et al. 2024). After one failure the second
    # limit applies, or repeated attempts would pass by chance.
    max_pareto_k: float = 0.7
    strict_pareto_k: float = 0.55
    # k is noisy, and large for tied weights, so it is estimated only if the largest weight is this many times the
    # size-biased mean weight.
    dominant_weight_ratio: float = 8.0
    # Above this ratio the weights may be unbounded, so Markov chains look for mass that the proposal misses.
    bounded_weight_ratio: float = 3.0
    chain_count: int = 512
    # Where the posterior is e**this times the proposal along one axis, a tail of this mass gets a component of its own,
    # with this many times its mass as weight. Larger weights would be rare, and would make most estimates low.
    tail_log_ratio: float = 2.5
    # Nearer the centre than this many standard deviations, a large weight is due to the other coordinates.
    min_tail_score: float = 3.0
    min_tail_mass: float = 5e-4
    tail_weight_factor: float = 4.0
    max_tail_count: int = 16
    # A point is uncovered if the posterior there exceeds the proposal by the number of draws over this count.
    uncovered_draw_count: float = 50.0
    # An uncovered fraction of the mass that would move a mean by about its standard error at the default `ess`.
    max_uncovered_mass: float = 0.004
    # Draws are added until each mean is as precise as from `ess` independent draws, and each variance has at most
    # this many times the squared relative error of a Normal's: up to 4 times `ess`, and for the second limit up to
    # the largest factor. Heavy-tailed quantities never reach either.
    variance_error_ratio: float = 4.0
    rare_variance_error_ratio: float = 8.0
    max_sample_size_factor: float = 16.0
    # The effective draws that estimate the variance of an event of probability 0.001 to 13%.
    rare_event_ess: float = 64_000
    # Below this efficiency, rejection control discards light draws to save memory.
    rejection_control_efficiency: float = 0.1

    # --- Tempering

    # A mixture has dense covariances, whose cost and noise grow with the square of the dimension.
    max_tempering_dimension: int = 200
    # Up to this dimension tempering is tried before Hamiltonian Monte Carlo, since it is usually faster.
    min_hamiltonian_dimension: int = 40
    max_stage_count: int = 5000
    max_component_count: int = 32
    # The fraction of particles that a stage leaves effective: with a good proposal, usually, and with a poor one.
    fast_ess_fraction: float = 0.3
    ess_fraction: float = 0.5
    slow_ess_fraction: float = 0.7
    # Acceptance rates of independent proposals: one that allows long stages; one that needs reshaping; and one at
    # which modes may be separating, so that the population is enlarged to keep each of them alive.
    good_acceptance: float = 0.65
    poor_acceptance: float = 0.55
    enlarging_acceptance: float = 0.3
    # A population of this size is not enlarged, and a failure is not retried with a larger one.
    max_enlarged_size: int = 3000
    # Below this rate the coordinates are refitted at the end, where the proposal's efficiency matters most.
    final_acceptance: float = 0.8
    # A particle whose log weight exceeds the mean by this much is not moved by independent proposals.
    max_log_ratio: float = 4.0
    # Local kernels are tuned to this acceptance rate, which is near the optimum for a random walk.
    target_acceptance: float = 0.3
    # Moves continue until each coordinate's squared jumps sum to this. An independent draw gives 2.
    min_squared_jump: float = 1.2
    # A population lags behind the temperature, as at a phase transition, if its two estimates of the log evidence
    # differ by this much. It is then moved until its mean log likelihood changes by under this many deviations.
    max_log_evidence_gap: float = 0.5
    max_log_likelihood_drift: float = 0.1
    max_equilibration_stages: int = 10
    # Errors in a shrinkage factor or probability that justify new coordinates: during tempering, and at its end.
    refit_tolerance: float = 0.1
    final_refit_tolerance: float = 0.03

    # --- SMC

    # Enough islands to estimate a standard error to 13%.
    island_count: int = 32
    initial_chain_count: int = 1024
    # States kept from each chain at each stage (Dau and Chopin 2022), and four times as many at the last.
    chain_length: int = 16
    # Chains are added until the log evidence has this standard error, if the budget allows.
    log_evidence_error: float = 0.035
    # A drift in posterior sds, and a bias in log evidence, that matter if they are also this many standard errors.
    max_drift: float = 0.025
    max_tempering_bias: float = 0.03
    z_score_threshold: float = 4.0
    # One gigabyte for the particles of the last stage.
    max_smc_state_size: int = 2**27
    # The prior's weight in the defensive mixture with the modes (Hesterberg 1995).
    defensive_prior_weight: float = 0.25

    # --- Hamiltonian Monte Carlo

    # Mean acceptance rates to tune the step size to. The first is near the optimum, and each later one is tried if
    # trajectories still diverge.
    hamiltonian_acceptance_rates: tuple[float, ...] = (0.8, 0.9, 0.96, 0.985, 0.996)
    # A stable trajectory's energy error is near 1, so one above this has left the integrator's stable region.
    divergent_energy_error: float = 50.0
    # The fraction of trajectories that reach a region which they cannot cross is about its mass. This much moves
    # a mean by under a standard error at the default `ess`.
    max_divergence_rate: float = 0.002
    # A few trajectories use steps up to e**4 times shorter, so that chains enter and leave regions of high curvature.
    short_step_probability: float = 0.05
    # Past this many steps in a trajectory, the density is discontinuous or no metric suits it.
    max_leapfrog_steps: int = 1024
    # Trajectories are shortened while more than this fraction of them end outside a constraint.
    max_infeasible_rate: float = 0.3
    # Iterations between refits of the metric and the centring. Later windows double, up to the second count in all.
    warmup_windows: tuple[int, ...] = (8, 8, 10, 14, 20, 30, 50)
    max_warmup_window_count: int = 14
    # A chain is replaced in warm-up if its log density is this many of its standard deviations below the others'.
    stray_chain_deviations: float = 6.0
    # Warm-up has converged once no coordinate's mean differs between the halves of a window by more sds than this,
    # beyond what noise explains.
    max_warmup_drift: float = 0.3
    # Directions of high and of low variance that a metric may correct, of each kind; all, up to the second dimension.
    max_metric_rank: int = 48
    max_dense_dimension: int = 160
    # Above that, the metric links coordinates whose gradients have at least this correlation, and this many standard
    # errors of it. All pairs are examined up to the dimension, and neighbours beyond it.
    min_edge_correlation: float = 0.15
    edge_z_score: float = 4.5
    max_pairwise_dimension: int = 6000
    # The gradients of neighbours in a Markov chain have a correlation of at most 0.71.
    min_running_sum_correlation: float = 0.75
    # Batches of this many autocorrelation times are independent to a few percent.
    min_batch_length: float = 15.0
    # Chains cross a heavy tail by a random walk unless some trajectories are up to this many times longer. That is
    # tried if their autocorrelation time and a coordinate's kurtosis are above these.
    max_length_factor: int = 16
    slow_autocorrelation_time: float = 12.0
    heavy_tail_kurtosis: float = 8.0
    # For the sake of a variance, chains go on to at most this multiple of `ess`. A heavy tail would never suffice.
    max_chain_variance_factor: float = 1.5
    # Sampling starts again from a new warm-up, at most this often, if it shows drift or divergences.
    max_restart_count: int = 4
    # A chance of a false alarm in one test of stationarity, or of agreement between chains, over all quantities.
    convergence_test_level: float = 0.002
    # With tempering to fall back on, Hamiltonian Monte Carlo gives up at this work for each coordinate.
    hamiltonian_work_per_coordinate: float = 1e8
    # Up to this many modes are each sampled by chains of their own, and weighted by their evidence.
    max_stratum_count: int = 16
    # Chains from different optima have met if no quantity differs by this many of their standard deviations.
    max_basin_distance: float = 4.0
    # With several basins, the search continues until each has this many hits. An equal one is missed 2% of the time.
    min_basin_hit_count: int = 4
    # Optima are sorted into basins 16 at a time, for up to this many rounds.
    max_basin_round_count: int = 12
    # Chains whose draws a classifier confuses more often than this are in one mode.
    max_confusion_rate: float = 0.01

    # --- Annealing

    # Standard errors of the log evidence: one to reach if that adds at most the fraction of work, and those that
    # must be reached, up to `max_laplace_dimension` and above it.
    preferred_annealing_error: float = 0.02
    annealing_work_fraction: float = 0.6
    required_annealing_errors: tuple[float, float] = (0.025, 0.075)
    # The gap between reverse and forward log weights equals their variance. Stages are added to keep it near the
    # first value, where the work per unit of precision is least. Up to the second, no stages at all are tried first.
    target_annealing_gap: float = 2.0
    max_bridge_gap: float = 25.0


DEFAULT_SETTINGS = Settings()
