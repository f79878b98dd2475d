"""Can SHAP and LIME be trusted on a network intrusion detector?"""
