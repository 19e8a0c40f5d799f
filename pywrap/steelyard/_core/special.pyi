import numpy as np

digamma: np.ufunc
trigamma: np.ufunc
digamma_difference: np.ufunc
gamma_density: np.ufunc
beta_density: np.ufunc
student_density: np.ufunc
gammainc_logit: np.ufunc
gammainc_logit_da: np.ufunc
gammainc_logit_dx: np.ufunc
betainc_logit: np.ufunc
betainc_logit_da: np.ufunc
betainc_logit_db: np.ufunc
betainc_logit_dt: np.ufunc
betainc_logit_inverse: np.ufunc
stdtr_logit: np.ufunc
stdtr_logit_ddf: np.ufunc
stdtr_logit_dt: np.ufunc
