# Written by catalogue.py.
- architecture: yolov8n
  classes: 5
  parameters: 3011823
  gflops: 8.197
  deployed_parameters: 3006607
  deployed_gflops: 8.086
  paper:
    classes: 5
    million_parameters: 3.01
    gflops: 8.2
- architecture: yolov8s
  classes: 80
  parameters: 11166560
  gflops: 28.816
  deployed_parameters: 11156528
  deployed_gflops: 28.602
  paper: null
- architecture: yolov8m
  classes: 80
  parameters: 25902640
  gflops: 79.319
  deployed_parameters: 25886064
  deployed_gflops: 78.936
  paper: null
- architecture: yolo11n
  classes: 5
  parameters: 2590815
  gflops: 6.444
  deployed_parameters: 2583111
  deployed_gflops: 6.375
  paper:
    classes: 5
    million_parameters: 2.59
    gflops: 6.4
- architecture: yolo11s
  classes: 80
  parameters: 9458752
  gflops: 21.717
  deployed_parameters: 9443744
  deployed_gflops: 21.589
  paper: null
- architecture: yolo11m
  classes: 80
  parameters: 20114688
  gflops: 68.527
  deployed_parameters: 20091696
  deployed_gflops: 68.103
  paper: null
- architecture: yolo12n
  classes: 6
  parameters: 2569218
  gflops: 6.484
  deployed_parameters: 2557882
  deployed_gflops: 7.305
  paper:
    classes: 6
    million_parameters: 2.6
    gflops: 6.5
- architecture: yolo12s
  classes: 80
  parameters: 9284096
  gflops: 21.691
  deployed_parameters: 9261824
  deployed_gflops: 23.341
  paper: null
- architecture: yolo12m
  classes: 80
  parameters: 20199168
  gflops: 68.078
  deployed_parameters: 20166576
  deployed_gflops: 70.722
  paper: null
- architecture: yolo12n-turbo
  classes: 5
  parameters: 2520639
  gflops: 5.982
  deployed_parameters: 2509303
  deployed_gflops: 6.802
  paper:
    classes: 5
    million_parameters: 2.52
    gflops: 6.0
- architecture: yolo12s-turbo
  classes: 80
  parameters: 9127424
  gflops: 19.744
  deployed_parameters: 9105152
  deployed_gflops: 21.394
  paper: null
- architecture: yolo12m-turbo
  classes: 80
  parameters: 19670784
  gflops: 60.43
  deployed_parameters: 19638192
  deployed_gflops: 63.074
  paper: null
- architecture: cantaloupe
  classes: 5
  parameters: 2430760
  gflops: 6.723
  deployed_parameters: 2134565
  deployed_gflops: 7.264
  paper:
    classes: 5
    million_parameters: 2.43
    gflops: 6.7
- architecture: cantaloupe-conventional
  classes: 5
  parameters: 2444712
  gflops: 6.004
  deployed_parameters: 2433256
  deployed_gflops: 6.786
  paper: null
- architecture: kma
  classes: 6
  parameters: 2613016
  gflops: 10.509
  deployed_parameters: 2601576
  deployed_gflops: 12.225
  paper:
    classes: 6
    million_parameters: 2.6
    gflops: 6.2
- architecture: kma-three-level
  classes: 6
  parameters: 2536658
  gflops: 6.586
  deployed_parameters: 2525506
  deployed_gflops: 8.383
  paper:
    classes: 6
    million_parameters: 2.6
    gflops: 6.2
- architecture: wsd
  classes: 13
  parameters: 3763919
  gflops: 9.169
  deployed_parameters: 3763903
  deployed_gflops: 9.6
  paper:
    classes: 13
    million_parameters: 3.8
    gflops: 9.2
- architecture: scout
  classes: 80
  parameters: 435980
  gflops: 2.205
  deployed_parameters: 435036
  deployed_gflops: 2.168
  paper: null
- architecture: ranger
  classes: 80
  parameters: 1672668
  gflops: 4.325
  deployed_parameters: 1660604
  deployed_gflops: 4.184
  paper: null
