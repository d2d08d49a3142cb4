/* After train.py: cc main.c dew_point.c -lm */
#include <stdio.h>

void dew_point_predict(const float *x, float *y);

int main(void) {
    float air[2] = {25, 60}, dew_point;
    dew_point_predict(air, &dew_point);
    printf("%.2f\n", dew_point);
}
