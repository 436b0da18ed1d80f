/* Twice `steps` explicit steps of the heat equation on the n by n grid u. v is working space with the same border. */
void diffuse(int steps, int n, double u[n][n], double v[n][n]);
